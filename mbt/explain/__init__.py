"""Why a model answered as it did, and checks of whether that account is true."""
