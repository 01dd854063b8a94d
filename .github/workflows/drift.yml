name: Drift

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

concurrency: drift

defaults:
  run:
    # Naming the shell turns on pipefail.
    shell: bash

env:
  FROM: https://x402-trust.com
  BRANCH: service-drift

jobs:
  drift:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      # The token stays out of the steps that read the site and run what was generated from it.
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make dev

      # Not through make, which would hide the exit code that tells drift (3) from an unreadable site (4).
      - name: Compare the site with the contract
        id: drift
        run: |
          code=0
          .venv/bin/python -m codegen drift --from "$FROM" | tee -a "$GITHUB_STEP_SUMMARY" || code=$?
          if [ "$code" = 3 ]; then
            echo "found=true" >> "$GITHUB_OUTPUT"
          else
            exit "$code"
          fi

      - name: Regenerate
        if: steps.drift.outputs.found
        run: |
          make --silent refresh FROM="$FROM" | tee "$RUNNER_TEMP/report.md"
          git add --all
          if git diff --cached --quiet; then
            echo "::error::The findings change no file, so they need a person. See the summary."
            exit 1
          fi

      # A pull request that is opened with the workflow's token starts no other workflow.
      - name: Test the regenerated code
        if: steps.drift.outputs.found
        run: |
          result=passed
          make --keep-going lint test test-slow ARGS=--no-fold-skipped | tee "$RUNNER_TEMP/checks.log" || result=failed
          skipped=$(sed -nE 's/^SKIPPED ([^: ]+).* - (Skipped: )?/\1: /p' "$RUNNER_TEMP/checks.log" | sort | uniq -c)
          # shellcheck disable=SC2016  # The backticks below are Markdown.
          {
            printf '\n## Checks\n\nThe static checks and the tests that ran %s.\n' "$result"
            printf '`make test-chain` and `make test-interop` were not run.\n'
            if [ -n "$skipped" ]; then
              printf '\nThese tests were skipped, so run them before merging:\n\n```\n%s\n```\n' "$skipped"
            fi
          } >> "$RUNNER_TEMP/report.md"

      - name: Open or update the pull request
        if: steps.drift.outputs.found
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          title="Regenerate from the changed service"
          git -c user.name="github-actions[bot]" -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --message "$title"
          gh auth setup-git
          git push --force origin "HEAD:refs/heads/$BRANCH"
          open=$(gh pr list --head "$BRANCH" --json number,isCrossRepository --jq 'map(select(.isCrossRepository | not))[0].number // empty')
          if [ -n "$open" ]; then
            gh pr edit "$open" --body-file "$RUNNER_TEMP/report.md"
          else
            gh pr create --base "$GITHUB_REF_NAME" --head "$BRANCH" --title "$title" --body-file "$RUNNER_TEMP/report.md"
          fi
