"""What the model is shown: budget, cuts, receipts and the ledger. No I/O."""
