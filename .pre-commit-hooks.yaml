- id: shardlens-docs
  name: shardlens (marked code blocks)
  description: Check the sharding plans that Markdown and reStructuredText pages mark for shardlens.
  entry: shardlens check --blocks
  language: python
  types_or: [markdown, rst]

# The files of one set-up are read together, so name them in `args`.
- id: shardlens
  name: shardlens
  description: Check one sharding set-up.
  entry: shardlens check --quiet
  language: python
  pass_filenames: false
