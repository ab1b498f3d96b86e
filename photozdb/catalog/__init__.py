"""Survey layouts and band constants, and the view that is made from them."""
