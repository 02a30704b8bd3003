"""The little Italian and English that the grouper knows, in lower case and without accents."""

_ITALIAN_STOP_WORDS = frozenset(
    """
    a ad agli ai al all alla alle allo anche ancora avere aveva che chi ci coi col come con contro
    cosa cosi cui da dagli dai dal dall dalla dalle dallo degli dei del dell della delle dello di
    dopo dove e ecco ed era erano essere fa fino fra gia gli ha hanno ho i il in io la le lei li lo
    loro lui ma mai me mi molto ne negli nei nel nell nella nelle nello no noi non o ogni oltre ora
    per perche piu po poi puo qual quale quali quando quanto quasi quel quella quelle quelli quello
    questa queste questi questo sara saranno se sempre senza si sia siamo solo sono sta stata state
    stati stato su sua sue sugli sui sul sull sulla sulle sullo suo suoi tra tutta tutte tutti tutto
    un una uno va verso vi
    """.split()
)
# Without those that are Italian too.
ENGLISH_STOP_WORDS = frozenset(
    """
    about after again against also an and any are as at be been before being but by can could did do
    does for from had has have he her here him his how if into is it its just may more most my not
    now of off on or our out over said say says she should so some than that the their them then
    there these they this those to too up was we were what when where which while who why will with
    would you your
    """.split()
)
STOP_WORDS = _ITALIAN_STOP_WORDS | ENGLISH_STOP_WORDS
ITALIAN_ARTICLES = frozenset("il lo la l le gli di del della e".split())

# What stands before the name of a place.
BEFORE_PLACE = frozenset("a ad in nel nell sul at near".split())
BEFORE_DI_PLACE = frozenset("provincia comune porte pressi periferia centro largo".split())
FEASTS = frozenset("natale capodanno pasqua pasquetta ferragosto carnevale".split())

# What follows the name of a player or a team.
RESULT_VERBS = frozenset("vince batte perde pareggia supera travolge elimina trionfa".split())

# Labels that open a headline as a town's name does, and tell no event from another.
SECTIONS = frozenset(
    """
    attualita borsa cronaca diretta dramma economia esclusiva esteri festival foto governo guerra
    incidente incidenti lavoro live lutto maltempo politica prezzi sport tragedia video
    """.split()
)

# Capitals that every match of a round has, and that so tell none from another.
COMPETITIONS = frozenset(
    "serie champions europa conference premier league liga bundesliga coppa cup nba nfl".split()
)

# Headlines with these words come back every day in much the same form.
DAILY = frozenset(
    """
    oroscopo oroscopi meteo lotto superenalotto estrazione estrazioni borsa borse spread almanacco
    rassegna edicola ascolti oggi stasera domani
    horoscope horoscopes weather lottery powerball stocks ftse today tonight tomorrow
    """.split()
)
DAILY_PAIRS = frozenset(
    tuple(pair.split())
    for pair in (
        "prime pagine", "prima pagina", "piazza affari", "del giorno",
        "front pages", "front page", "wall street", "stock market",
    )
)  # fmt: skip

DAYS_AHEAD = {"ieri": -1, "yesterday": -1, "domani": 1, "tomorrow": 1}


def _numbered(first: int, *languages: str) -> dict[str, int]:
    return {word: n for words in languages for n, word in enumerate(words.split(), first)}


WEEKDAYS = _numbered(
    0,
    "lunedi martedi mercoledi giovedi venerdi sabato domenica",
    "monday tuesday wednesday thursday friday saturday sunday",
)
ITALIAN_MONTHS = _numbered(
    1,
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
)
ENGLISH_MONTHS = _numbered(
    1,
    "january february march april may june july august september october november december",
    "jan feb mar apr may jun jul aug sept oct nov dec",
)
