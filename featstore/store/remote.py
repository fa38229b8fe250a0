"""Reaching a store on object storage."""

from zarr.abc.store import Store
from zarr.storage import ObjectStore

from featstore.errors import UsageError
from featstore.files import StrPath


def is_url(path: StrPath) -> bool:
    return isinstance(path, str) and "://" in path


def object_store(url: str) -> Store:
    """Credentials and the endpoint come from the provider's usual environment variables."""
    try:
        import obstore
    except ImportError:
        raise UsageError(f"reading '{url}' needs obstore. Install featstore-heads[cloud].") from None
    try:
        return ObjectStore(obstore.store.from_url(url), read_only=True)
    except (obstore.exceptions.BaseError, ValueError) as error:
        raise unreachable(url, error) from error


def unreachable(url: str, error: Exception) -> UsageError:
    return UsageError(f"'{url}' cannot be read ({str(error).splitlines()[0]}). Check the address and credentials.")
