"""The answer to one question: should I pay this endpoint, on these terms, now?"""
