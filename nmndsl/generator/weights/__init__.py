"""The generator that ships, made by examples/generator.toml."""
