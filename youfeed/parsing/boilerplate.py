"""What publishing systems put around the news, in Italian and English: the rules, as data.

Each has an example and a counter-example in tests/parsing, in the file named after its section.
"""

import re

from youfeed.parsing.patterns import pattern

# Excerpts

# The class of an element whose words are not the article's. "has-caption" holds the article.
_CAPTION = r"(?:[\w-]*[-_])?(?:caption|didascalia|credits?)(?:[-_](?:text|testo|foto|content))?"
_WIDGET = (
    r"sharedaddy|addtoany\w*|social-share[\w-]*|share-(?:buttons|links)|feedflare|jp-relatedposts"
    r"|yarpp[\w-]*|screen-reader-text|sr-only|rt-reading-time|ez-toc[\w-]*|more-link|moretag"
)
WIDGET_CLASS = pattern(rf"(?<!\S)(?:{_WIDGET})(?!\S)")
CAPTION_OR_WIDGET_CLASS = pattern(
    rf"(?<!\S)(?!(?:has|with|no|category|tag)[-_])(?:{_CAPTION}|{_WIDGET})(?!\S)"
)

# A shortcode is known by its name, a quoted attribute or an end tag. "[sic]" has none of them.
SHORTCODE_NAME = pattern(
    r"(?:vc|et_pb|fusion|av|su|cs|ux|td|tdb|mk|rev|wpb|nectar|bt_bb|cmsmasters)_|elementor-"
    r"|ad_\d$|[a-z0-9]++_\w++\s++\w++="
    r"|(?:contact-form-7|embedyt|embeddoc|wpforms|adrotate|metaslider)"
    r"|(?:gallery|row|col|column|section)(?:\s+\w+=|$)"
)
# What stands between these and their end tags is a caption, an address or code.
SHORTCODES_WITHOUT_TEXT = frozenset(
    "caption wp_caption embed embedyt video audio youtube vimeo vc_raw_html vc_raw_js et_pb_code "
    "fusion_code fusion_imageframe av_image".split()
)

# A plug-in's signature. It counts if it names this entry or this feed, or links to a site.
FOOTER = pattern(
    r"(?=(?:The (?:post|article)|(?:L['’]|Questo )articolo|Il post) (?P<title>.{1,500}?) "
    r"(?:appeared first on|first appeared on|was (?:first|originally) published (?:on|at)"
    r"|proviene da|è tratto da|sembra essere il primo su"
    r"|è (?:apparso|stato pubblicato)(?: prima| per primo| per la prima volta)? su) (?P<site>.*))"
)
# One of these is in every footer, and is far quicker to look for.
FOOTER_WORDS = ("The post ", "The article ", "articolo ", "Il post ")
# A whole paragraph that is no part of the article.
NOTICE = pattern(
    r"(?i:this (?:post|article|story) (?:(?:first|originally) appeared|appeared first"
    r"|was (?:first|originally) published) (?:on|in|at)"
    r"|questo (?:articolo|post) è (?:apparso|stato pubblicato) "
    r"(?:originariamente|per la prima volta) su) .{1,60}"
    r"|(?i:leggi anche|potrebbe interessarti|read also|read more|see also|related) ?[:>–-].{0,200}"
    r"|\(?(?:Foto|FOTO|Photo|Image|Credits?|(?:Photo|Image) credits?) ?[:©] ?[^.]{1,60}"
    r"|(?:Copyright|©) [^!?]{0,80}(?i:tutti i diritti (?:sono )?riservati|all rights reserved)\.?"
    r"|(?i:(?:tempo di lettura|reading time):? (?:< )?\d+ min\w*)"
)

_READ_MORE = (
    r"(?:continua|prosegui|clicca qui per continuare) (?:a leggere|la lettura)"
    r"(?: l['’]articolo)?"
    r"|leggi (?:tutto(?: l['’]articolo)?|di più|il resto(?: dell['’]articolo)?|il seguito|altro"
    r"|l['’]articolo(?: completo| intero| originale)?|la notizia(?: completa)?)"
    r"|clicca qui per leggere(?: tutto| l['’]articolo(?: completo)?)?"
    r"|vai all['’]articolo|scopri di più|(?:continue|keep) reading|(?:click here to )?read more"
    r"|read (?:the )?(?:full|whole|entire|original) (?:article|story|post)"
    r"|read the (?:article|story|post)"
    r"|read the rest(?: of (?:this|the) (?:entry|article|story|post))?|(?:view|see) full article"
)
_READ_MORE_SHORT = (
    r"continua|leggi(?: ancora)?|segue|altro|approfondisci|per saperne di più|vai alla notizia"
    r"|fonte|(?:learn |find out )?more|continue|read on|full story|source|comments"
)
# The words of a link that ends a paragraph. The shortest count only with nothing after them.
READ_MORE_LINK = pattern(
    rf"\W*+(?:(?:{_READ_MORE})\b|(?:{_READ_MORE_SHORT})\W*+$)",
    re.IGNORECASE,
)
# The same with no link, after a sentence's end. The first group is where the excerpt stops.
READ_MORE_TEXT = pattern(rf"[.!?…»”\")\]]() ?[\[(]?(?i:{_READ_MORE})\b(.*)")
# In brackets or before an arrow it needs no sentence's end, which a cut text does not have.
READ_MORE_MARKED = pattern(
    rf" (?:[\[(](?:{_READ_MORE}|continua|segue|more|altro(?=…|\.\.))[ .…]*[\])]"
    rf"|(?:{_READ_MORE}) ?[»›→>]+)$",
    re.IGNORECASE,
)
READ_MORE_SITE = pattern(r" (?:su|on|at) (?:[\w-]+\.[\w.-]+|(?:[A-Z][\w'’.-]*+ ?){1,4})\W*")
RIGHTS = pattern(r"\(?(?:© ?(?i:riproduzione riservata)|RIPRODUZIONE RISERVATA)[ ©.)]*$")

# Authors

# "Di" opens surnames, so it goes only in lower case before a full name or initials, or a desk's.
BYLINE_PREFIX = pattern(
    r"(?i:(?:(?:written|posted|story|words) )?by|a cura d(?:i|ella)|(?:scritto|pubblicato) da"
    r"|(?:articolo|testo|servizio) di|dal(?:la)? nostr[oa] (?:inviat[oa]|corrispondente))(?:: ?| )"
    r"|(?i:di|autore|autrice|author) ?: ?"
    r"|di (?=\S+ \S|\w\.\w)|(?i:di) (?=(?i:redazione))"
)
# An address that reaches nobody in particular, or a system's word for no name.
NO_AUTHOR = pattern(
    r"(?:mailto:)?[<(]?(?:[\w.+-]*(?:no[-_.]?reply|not[-_.]?reply|non[-_.]?rispondere)[\w.+-]*"
    r"|webmaster|postmaster|admin|info|rss|feeds?|nobody)@\S+"
    r"|no[-_ ]?reply|unknown|sconosciuto|null|undefined|n/a|\W+",
    re.IGNORECASE,
)

# Pictures

DECORATION_CLASS = pattern(r"emoji|smiley|emoticon|avatar|\bicon\b")
# Every branch starts with a separator, which lets the search skip all other characters.
NOT_A_PICTURE = pattern(
    r"/(?:(?:emojis?|twemoji|smilies|smileys|emoticons|avatars?|placeholders?|share-?buttons?)[/@]"
    r"|(?:pixel|spacer|blank|clear|transparent|trans|1x1|1px|beacon|tracker|track|tracking"
    r"|counter|loading|loader|spinner|lazy|grey|gray)(?:\.(?:gif|png|svg|php))?(?:\?|$)"
    r"|logo\.(?:png|gif|svg)(?:\?|$)"
    r"|wp-content/(?:themes|plugins)/[^?]{0,200}\.(?:png|gif|svg)(?:\?[^/]*+)?$"
    r"|emoji\.php|favicon[^/]*+$|~(?:r|ff)/|_/stat\?|(?:piwik|matomo)\.php"
    r"|/(?:pixel|stats)\.(?:wp|wordpress)\.com|plugins/(?:add-to-any|sociable|social)"
    r"|embed/[\w-]++(?:\?|$)|watch\?v=|/player\.vimeo\.com/)"
    r"|[/_-](?:(?:placeholder|segnaposto|no[-_]?(?:image|img|photo|foto|thumb)(?![a-z]{2})"
    r"|default[-_](?:image|thumb))[\w-]{0,20}\.\w{3,4}|1x1\.(?:gif|png))(?:\?|$)"
    r"|[/.](?:(?:gravatar|google-analytics|feedsportal|addtoany|addthis|placeholder|statcounter"
    r"|scorecardresearch|paypalobjects)\.com/|doubleclick\.net/|placehold\.(?:it|co)/|vgwort\.de/"
    r"|facebook\.com/tr[/?]|feedblitz\.com/~/i/)"
    r"|\.(?:mp3|m4a|aac|ogg|oga|opus|wav|flac|mp4|m4v|mov|webm|m3u8|pdf|zip|swf|ico)(?:[?#]|$)"
)
# A button, known by its file, its label or where it leads, unless it is as large as a photo.
_NETWORK = r"(?:facebook|fb|twitter|whatsapp|telegram|linkedin|pinterest|instagram|reddit|e?mail)"
_BUTTON = r"(?:share|condividi|icon[as]?|ico|btn|button|social|[0-9]{2}(?:x[0-9]{2})?)"
BUTTON_FILE = pattern(
    rf"/(?:{_BUTTON}[-_])*+(?:{_NETWORK}|share|condividi|tweet|rss|print|stampa)"
    rf"(?:[-_](?:{_BUTTON}|{_NETWORK}|logo))*+\.(?:png|gif|svg)(?:\?|$)"
)
BUTTON_LABEL = pattern(
    r"(?:share (?:on|via|this)|condividi (?:su|via|con|questo)|seguici su|follow us on"
    r"|aggiungi a|add to|invia (?:per|via))(?: \S+){1,2}|share|condividi|tweet|pin it|print|stampa",
    re.IGNORECASE,
)
BUTTON_LINK = pattern(
    r"sharer?(?:\.php|/url|article|-offsite/?)?\?|/intent/(?:tweet|post)|/pin/create/|[?&]share="
    r"|whatsapp(?:\.com|:/)/send|//wa\.me/|reddit\.com/submit|mailto:\?",
    re.IGNORECASE,
)
# On two entries, a file of this name is the site's. On one, it may be the news.
LOGO_FILE = pattern(r"(?:logo|default|fallback|generic|testata)[^/]*+$", re.IGNORECASE)
# A width written into the address: WordPress's "-150x150.jpg", Blogger's "/s72-c/", "?w=120".
WIDTH_IN_ADDRESS = pattern(
    r"[-_/=?&](?:([0-9]{2,4})x[0-9]{2,4}[./]"
    r"|(?<=[/=])s([0-9]{2,4})(?:-[cwh][\w-]*+(?:/|$)|/(?=[^/]*+$))"
    r"|(?<=[?&])(?:w|width|resize|fit)=([0-9]{2,4})(?![0-9]))"
)
# The name of an element that a publisher made up for its picture.
PICTURE_ELEMENT = pattern(
    r"(?!.*(?:author|autore|avatar|logo|icon|credit|caption|didascalia|source|channel))"
    r".*(?:image|img|immagin|thumb|photo|foto|picture|cover|copertina|miniatura|poster$)"
)

# Links

TRACKER = pattern(
    r"(?:utm_\w+|mtm_\w+|pk_(?:campaign|kwd|source|medium|content)|at_(?:medium|campaign|custom\d)"
    r"|ns_(?:mchannel|source|campaign|linkname|fee)|fbclid|gclid|gclsrc|dclid|gbraid|wbraid"
    r"|msclkid|yclid|twclid|ttclid|igshid|srsltid|mc_cid|mc_eid|_ga|_gl|_hsenc|_hsmi|mkt_tok"
    r"|xtor|wt_mc|wt_zmc|wt\.mc_id|cmpid|ocid|ncid|vero_id|vero_conv|oly_anon_id|oly_enc_id"
    r"|hsa_\w+|__hs(?:tc|sc|fp)|gad_source|fb_(?:action_ids|action_types|ref|source)|mibextid"
    r"|li_fat_id|_openstat|__twitter_impression|ml_subscriber\w*|piwik_(?:campaign|kwd))(?:=|$)"
    r"|(?:ref|from|source|src)=rss[\w-]*$",
    re.IGNORECASE,
)
# A short "sid" is an article's number, as in PHP-Nuke.
SESSION = pattern(
    r"(?:phpsessid|jsessionid|aspsessionid\w*|cfid|cftoken|oscsid|zenid|sessid)="
    r"|(?:sid|session|session_?id)=(?=[a-z_-]*+[0-9])(?=[0-9]*+[a-z])(?:[0-9a-z]{24,})$",
    re.IGNORECASE,
)
# Java's ";jsessionid=…", and ASP.NET's "/(S(…))".
SESSION_IN_PATH = pattern(r";jsessionid=[^/?#;]*|/\(S\([a-z0-9]{24}\)\)", re.IGNORECASE)
