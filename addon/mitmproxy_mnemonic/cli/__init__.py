"""The mnemonic command."""
