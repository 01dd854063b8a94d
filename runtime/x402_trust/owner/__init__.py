"""What a wallet's owner does: answer questions, freeze, set budgets, manage agents, and see what was spent.

The rules for these jobs are here, so that every face shares them. A face only parses input and shows results.
"""
