"""From composed settings to DataModules and models."""
