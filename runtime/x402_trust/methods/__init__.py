"""The ways of paying. `registry.py` lists them, and `payment/method.py` says what each has to provide."""
