"""Queue disciplines that let later jobs pass one that does not fit."""
