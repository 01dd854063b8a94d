"""A wallet of the user's own, in which a test can act between the reservation and the signature's commit."""

from eth_account import Account


class Signer:
    """Signs with a key, and gives `reshape(signature)`."""

    def __init__(self, reshape):
        self._account, self._reshape = Account.create(), reshape
        self.address = self._account.address

    def sign_typed_data(self, *, full_message):
        return self._reshape(bytes(self._account.sign_typed_data(full_message=full_message).signature))
