"""The async client and the blocking client, with their httpx transport and the JSON form of their results."""
