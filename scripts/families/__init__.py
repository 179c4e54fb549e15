"""Translates the constructors of Transformers' models and configs into family files.

See `docs/contributing/families.md`.
"""
