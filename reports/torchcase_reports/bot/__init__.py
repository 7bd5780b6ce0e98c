"""The GitHub bot keeps a results comment and a required check on each pull request, and takes commands.

It has no server or database: each event starts a job that reads all it needs from GitHub. From the bottom up:

  github/        the API, and what Actions gives a step
  markers.py     what the bot stores in its own comments and issues
  collect/       fetches runs, jobs, results, baselines and issues
  context.py     the settings and caches of one event
  state.py       triages one pull request
  publish/       shows that in the comment and the check
  commands/      answers `@torchcase` commands, and merges
  trunk_issues/  keeps issues for a red trunk and for flaky tests
  steps/         what the workflows call
"""
