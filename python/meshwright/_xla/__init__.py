"""Runs the modules of `--target xla` in JAX.

The command line has copies of these files, so they import nothing else of the package.
"""
