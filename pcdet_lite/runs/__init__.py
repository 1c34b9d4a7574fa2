"""Keeps one released import path alive."""
