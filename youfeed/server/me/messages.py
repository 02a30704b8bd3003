"""What went wrong or right, in a reader's words. The services' own are for operators."""

from youfeed.errors import PAUSES, REFUSALS, UNREACHABLE, Cause, YoufeedError
from youfeed.feeds import State, Summary


def _(text: str) -> str:
    """Marks a text for the catalogue. It is translated when it is shown."""
    return text


JUST_NOW = _("just now")

DONE = {
    "followed": _("You are following this source."),
    "unfollowed": _("You no longer follow that source."),
    "changed": _("Your changes are saved."),
    "imported": _("Your list is imported. Its headlines arrive over the next few minutes."),
    "partly-imported": _("Your list is imported, but for some lines that name no site."),
    "muted": _("Those words are muted."),
    "alert": _("Your alert is set."),
    "erased": _("Your account is deleted."),
}

# Why a site gives us nothing: said of a followed source, and of one that could not be added.
_CAUSES: dict[str, str] = {
    **dict.fromkeys(
        (*UNREACHABLE, Cause.HTTP_ERROR, Cause.PROTOCOL, Cause.REDIRECTS, Cause.ROBOTS_UNAVAILABLE),
        _("The site is not answering at the moment."),
    ),
    **dict.fromkeys(
        (*PAUSES, Cause.PAUSED, Cause.BUSY), _("The site has asked us to come back later.")
    ),
    **dict.fromkeys(
        (*REFUSALS, Cause.HOST_REFUSED, Cause.DISALLOWED, Cause.OPTED_OUT),
        _("The publisher does not let us read this site’s headlines."),
    ),
    **dict.fromkeys(
        (Cause.NOT_A_FEED, Cause.NOT_FOUND, Cause.BUDGET),
        _("We cannot find a list of headlines on this site."),
    ),
    Cause.DNS: _("We cannot find a site of this name."),
    Cause.GONE: _("The publisher has closed this source."),
    Cause.TLS: _("We cannot make a secure connection to the site."),
    Cause.TOO_LARGE: _("The site’s list of headlines is too large for us."),
    Cause.ADDRESS: _("This address is not on the public internet."),
}
_OURS = _("Something is wrong on our side. Try again in a moment.")
_ERRORS = {
    "wrong_password": _("The name or the password is wrong."),
    "too_many_attempts": _(
        "The name or the password is wrong again. Check them, or ask for a new password."
    ),
    "too_slow": _("That took too long. Try fewer words, or mute fewer."),
    "cross_site": _("This page has expired. Load it again."),
    "bad_cursor": _("This page has expired. Load it again."),
    "bad_request": _("We cannot use what you typed. Try other words."),
    "bad_url": _("That does not look like a site’s address. Try one such as ansa.it."),
    "not_found": _("There is nothing at this address."),
    "unreadable": _("We found no sites in that file. Export it again as OPML."),
    "limit_exceeded": _("That is too large."),
    "body_too_large": _("That is too large."),
    "name_too_long": _("That name is too long."),
    "query_too_long": _("Those are too many words."),
    "folder_too_deep": _("Folders cannot be nested that deep."),
    "too_many_folders": _("You have too many folders. Remove some first."),
    "too_many_subscriptions": _("You follow too many sources. Unfollow some first."),
    "too_many_saved": _("You have saved too many articles. Remove some first."),
    "too_many_mutes": _("You have muted too many words. Remove some first."),
    "too_many_alerts": _("You have too many alerts. Remove some first."),
    "too_many_discoveries": _("We are looking at many sites right now. Try again in a moment."),
}
_STOPPED = _("It gets no new headlines.")
_RETRIED = _("We keep trying, and new headlines may be late.")


def complaint(error: YoufeedError) -> str:
    # A site's 404 shares its code with our own.
    return _CAUSES.get(getattr(error, "cause", "")) or _ERRORS.get(error.code, _OURS)


def trouble(feed: Summary) -> list[str]:
    """Why a followed source is not updating, and what comes next. Empty if all is well."""
    if feed.state in (State.ACTIVE, State.UNFOLLOWED) and not feed.cause:
        return []
    outlook = _STOPPED if feed.state in (State.BLOCKED, State.GONE, State.DISALLOWED) else _RETRIED
    return [text for text in (_CAUSES.get(feed.cause or ""), outlook) if text]
