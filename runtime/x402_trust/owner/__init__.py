"""What a wallet's owner does: answer questions, freeze, set budgets, and look at the accounts."""
