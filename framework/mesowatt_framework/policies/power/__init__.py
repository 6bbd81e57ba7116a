"""Policies that save energy or carbon, and the public parts that they plan with."""
