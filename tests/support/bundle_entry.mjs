// Prints the command and variables that a host makes of an unpacked bundle and a filled-in form.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [library, extensionPath, form] = process.argv.slice(2);
const { getMcpConfigForManifest } = await import(pathToFileURL(library));
const manifest = JSON.parse(readFileSync(`${extensionPath}/manifest.json`, "utf8"));
const options = { manifest, extensionPath, systemDirs: {}, userConfig: JSON.parse(form), pathSeparator: "/" };
console.log(JSON.stringify(await getMcpConfigForManifest(options)));
