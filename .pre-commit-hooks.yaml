- id: shardlens-docs
  name: shardlens (marked code blocks)
  description: Check the sharding plans that Markdown, MDX, reStructuredText and HTML pages mark for shardlens.
  entry: shardlens check --blocks --allow-no-blocks
  language: python
  files: '(?i)\.(md|markdown|mdx|qmd|rst|html?)$'
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: 3.2.0

# The files of one run are read together, so it is not told which of them changed.
- id: shardlens
  name: shardlens
  description: Check every run of shardlens.toml, or the files that `args` names.
  entry: shardlens check --quiet
  language: python
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: 3.2.0
