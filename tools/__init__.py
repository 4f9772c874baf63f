"""The desk's tools. They compute on one seeded, synthetic ledger."""
