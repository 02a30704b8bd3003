"""How far behind the grouper is."""

from youfeed import changes
from youfeed.db.database import Database
from youfeed.stories.types import CONSUMER


async def lag(db: Database) -> float:
    """For how many seconds the oldest change has waited."""
    await changes.present(db)
    return round(dict(await changes.lags(db))[CONSUMER], 1)
