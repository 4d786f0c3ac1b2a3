"""Chat and mail services, through Apprise. Importing it is slow and sending blocks: use a thread."""

import logging
import sys

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat
from apprise.plugins import N_MGR, url_to_dict

from blackboard.connect.addresses import FIXED_HOSTS, Destination
from blackboard.errors import Problem

# Their records quote URLs, which are secrets here.
for _name in ("apprise", "urllib3"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)

_ASSET = AppriseAsset(app_id="Blackboard", app_desc="Blackboard", async_mode=False, http_redirects=False)

# A service is taken for local unless it speaks HTTP or is listed, so a new local one is refused unseen.
_REMOTE = ("Email", "IRC", "XMPP", "MQTT", "AMQP", "SMPP", "Guilded", "Jellyfin")
_SAME_SERVICE = {"telegram": "tgram", "webex": "wxteams"}
_KEEP_KEY_FILES = ("FCM", "Vapid")
_REACHING_OPTIONS = {"template", "keyfile", "subfile", "pgp", "pgpkey", "pgppub", "pgpprv", "wkd", "redirect"}
"""These read files, or call some other address."""
_PLAIN_OPTIONS = {"to", "from", "name", "user", "format", "image", "footer", "thread", "api-version", "pa"}
"""The only ones for an address that the admin has not seen, since others can change where it leads."""


def _refused(detail: str) -> Problem:
    return Problem(422, "bad_address", detail)


def _is_remote(service: type[NotifyBase]) -> bool:
    name = service.__name__.removeprefix("Notify")
    speaks_http = hasattr(sys.modules[service.__module__], "requests")
    return name in _REMOTE or (speaks_http and name not in _KEEP_KEY_FILES)


def open_service(url: str, *, by_admin: bool) -> tuple[NotifyBase, Destination]:
    """Check a URL as Apprise itself reads it. Nothing is called, and no refusal quotes it."""
    unknown = _refused(
        "Apprise cannot use that URL. Its form is like slack://A/B/C or mailtos://USER:KEY@HOST."
    )
    local = _refused("That kind of URL acts on the server's own machine. Use a chat or mail service.")
    scheme = url.partition("://")[0].lower()
    if scheme in N_MGR and not _is_remote(N_MGR[scheme]):
        raise local
    try:
        parts = url_to_dict(url)  # type: ignore[no-untyped-call]
    except Exception:
        parts = None
    if not parts:
        raise unknown
    if not _is_remote(N_MGR[parts["schema"]]):
        raise local
    options = {name.lower() for name in parts.get("qsd") or ()}
    if reaching := sorted(options & _REACHING_OPTIONS):
        raise _refused(f"The option {reaching[0]} reads a file or calls another address. Leave it out.")
    if not by_admin and not options <= _PLAIN_OPTIONS:
        raise _refused(f"Only the admin may give options other than: {', '.join(sorted(_PLAIN_OPTIONS))}.")
    scheme, host = _SAME_SERVICE.get(parts["schema"], parts["schema"]), (parts.get("host") or "").lower()
    # Many services keep a token where the host would be, and a refusal names the host.
    has_host = any("{host}" in form for form in N_MGR[scheme].templates)
    if not (by_admin or has_host or scheme in FIXED_HOSTS):
        raise _refused("Only the admin may set a URL of this service.")
    destination = Destination(scheme, host, parts.get("port"))
    service = Apprise.instantiate(parts, asset=_ASSET)
    if service is None:
        raise unknown
    return service, destination


def send(service: NotifyBase, title: str, body: str) -> bool:
    return bool(Apprise(service, asset=_ASSET).notify(body, title, body_format=NotifyFormat.TEXT))
