"""Helping a small model to write SQL.

It drafts a query without joins or grouping, under a grammar of the database's real columns and
the question's own values. Code then adds what follows from the keys.
"""
