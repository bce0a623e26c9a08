"""What the command line leaves to Python: chat templates, Parquet and downloads."""
