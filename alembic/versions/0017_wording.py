"""Entries' words by youfeed's own rules, no missing details, and turns in the outbox."""

from collections.abc import Iterator, Sequence
from typing import Any

from alembic import op
from sqlalchemy import text

from youfeed.alerts.alerts import keys_of
from youfeed.entries.search import Wording, parse

revision = "0017"
down_revision = "0016"

# The new values wait in a table. Changing the columns' types to what they are then rewrites
# `entries` once and builds its indexes in bulk, which is several times as quick as an UPDATE.
BEFORE = [
    "CREATE UNLOGGED TABLE new_wordings (id bigint PRIMARY KEY, stems text, wording text)",
    """
    CREATE UNLOGGED TABLE first_reads AS
    SELECT feed_id, min(first_seen_at) AS at FROM entries
    WHERE feed_id IN (SELECT feed_id FROM entries WHERE backlog IS NULL) GROUP BY feed_id
    """,
    "CREATE INDEX ON first_reads (feed_id)",
    """
    CREATE FUNCTION new_wording(bigint) RETURNS new_wordings LANGUAGE sql STABLE
    AS 'SELECT * FROM new_wordings WHERE id = $1'
    """,
    """
    CREATE FUNCTION first_read(bigint) RETURNS timestamptz LANGUAGE sql STABLE
    AS 'SELECT at FROM first_reads WHERE feed_id = $1'
    """,
    "ALTER TABLE entries ADD wording text NOT NULL DEFAULT ''",
]
AFTER = [
    # A details_key of 0 says that the entry has neither categories nor enclosures.
    """
    ALTER TABLE entries
        ALTER words TYPE tsvector
            USING array_to_tsvector(string_to_array((new_wording(id)).stems, ' ')),
        ALTER wording TYPE text COLLATE "C" USING (new_wording(id)).wording,
        ALTER details_key TYPE bigint USING coalesce(details_key, 0),
        ALTER details_key SET DEFAULT 0, ALTER details_key SET NOT NULL,
        ALTER backlog TYPE boolean USING coalesce(backlog,
            first_seen_at - published_at >= interval '2 days'
            OR first_seen_at = first_read(feed_id)),
        ALTER backlog SET DEFAULT false, ALTER backlog SET NOT NULL
    """,
    "ANALYZE entries",
    "DROP FUNCTION new_wording, first_read, stop_words_in_capitals",
    "DROP TABLE new_wordings, first_reads",
    "ALTER TABLE first_wordings DROP words",
    """
    CREATE OR REPLACE FUNCTION keep_first_wording() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF awaits_alerts(OLD.added_in) THEN
            INSERT INTO first_wordings VALUES (OLD.id, OLD.title, OLD.summary)
            ON CONFLICT DO NOTHING;
        END IF;
        RETURN NULL;
    END $$
    """,
    "DELETE FROM alert_keys",
]
# A webhook's messages go out by turns, and a user has one message in each.
TURNS = [
    'ALTER TABLE outbox ADD turn bigint NOT NULL DEFAULT 0, ADD user_id text COLLATE "C"',
    "UPDATE outbox SET user_id = alerts.user_id FROM alerts WHERE alerts.id = alert_id",
    "CREATE INDEX outbox_order ON outbox (webhook_id, turn, id)",
    "CREATE INDEX outbox_user ON outbox (user_id, webhook_id, turn)",
]
FOLDING = [
    # lower() knows only ASCII in the locale C, so the other letters are named.
    r"""
    CREATE OR REPLACE FUNCTION folded(text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN lower(CASE WHEN octet_length($1) = length($1) THEN $1 ELSE translate(
        regexp_replace(regexp_replace(
            normalize($1, NFKD), '[\u0300-\u036f]', '', 'g'), '[ßẞ]', 'ss', 'g'),
        '’‘ÆÐØÞøĐđĦıŁłŊŒŦƁƂƄƆƇƉƊƋƎƏƐƑƓƔƖƗƘƜƝƟƢƤƦƧƩƬƮƱƲƳƵƷƸƼǤǶǷȜȠȢȤȺȻȽȾɁɃɄɅɆɈɊɌɎͰͲͶͿΑΒΓΔΕΖΗΘΙΚΛ'
        'ΜΝΞΟΠΡΣΤΥΦΧΨΩςϏϘϚϜϞϠϢϤϦϨϪϬϮϷϺϽϾϿЂЄЅІЈЉЊЋЏАБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЪЫЬЭЮЯѠѢѤѦѨѪѬѮѰѲѴѸѺ'
        'ѼѾҀҊҌҎҐҒҔҖҘҚҜҞҠҢҤҦҨҪҬҮҰҲҴҶҸҺҼҾӀӃӅӇӉӋӍӔӘӠӨӶӺӼӾԀԂԄԆԈԊԌԎԐԒԔԖԘԚԜԞԠԢԤԦԨԪԬԮԱԲԳԴԵԶԷԸԹԺԻԼԽԾԿՀ'
        'ՁՂՃՄՅՆՇՈՉՊՋՌՍՎՏՐՑՒՓՔՕՖႠႡႢႣႤႥႦႧႨႩႪႫႬႭႮႯႰႱႲႳႴႵႶႷႸႹႺႻႼႽႾႿჀჁჂჃჄჅჇჍᏸᏹᏺᏻᏼᏽᲀᲁᲂᲃᲄᲅᲆᲇᲈᲐᲑᲒᲓᲔᲕᲖᲗ'
        'ᲘᲙᲚᲛᲜᲝᲞᲟᲠᲡᲢᲣᲤᲥᲦᲧᲨᲩᲪᲫᲬᲭᲮᲯᲰᲱᲲᲳᲴᲵᲶᲷᲸᲹᲺᲽᲾᲿỺỼỾ',
        '''''æðoþoddħillŋœŧɓƃƅɔƈɖɗƌǝəɛƒɠɣɩɨƙɯɲɵƣƥʀƨʃƭʈʊʋƴƶʒƹƽǥƕƿȝƞȣȥⱥȼƚⱦɂƀʉʌɇɉɋɍɏͱͳͷϳαβγδεζηθικλ'
        'μνξοπρστυφχψωσϗϙϛϝϟϡϣϥϧϩϫϭϯϸϻͻͼͽђєѕіјљњћџабвгдежзиклмнопрстуфхцчшщъыьэюяѡѣѥѧѩѫѭѯѱѳѵѹѻ'
        'ѽѿҁҋҍҏґғҕҗҙқҝҟҡңҥҧҩҫҭүұҳҵҷҹһҽҿӏӄӆӈӊӌӎӕәӡөӷӻӽӿԁԃԅԇԉԋԍԏԑԓԕԗԙԛԝԟԡԣԥԧԩԫԭԯաբգդեզէըթժիլխծկհ'
        'ձղճմյնշոչպջռսվտրցւփքօֆⴀⴁⴂⴃⴄⴅⴆⴇⴈⴉⴊⴋⴌⴍⴎⴏⴐⴑⴒⴓⴔⴕⴖⴗⴘⴙⴚⴛⴜⴝⴞⴟⴠⴡⴢⴣⴤⴥⴧⴭᏰᏱᏲᏳᏴᏵвдосттъѣꙋაბგდევზთ'
        'იკლმნოპჟრსტუფქღყშჩცძწჭხჯჰჱჲჳჴჵჶჷჸჹჺჽჾჿỻỽỿ'
    ) END COLLATE "C")
    """,
    # This computes search_text anew.
    """
    UPDATE feeds SET title = title
    WHERE concat(own_title, title, site_url) COLLATE "C" ~ '[^ -~]'
    """,
]


def batches(table: str, columns: str) -> Iterator[Sequence[Any]]:
    query = text(f"SELECT id, {columns} FROM {table} WHERE id > :last ORDER BY id LIMIT 5000")
    last = 0
    while rows := op.get_bind().execute(query, {"last": last}).all():
        yield rows
        last = rows[-1].id


def insert(table: str, rows: Sequence[Sequence[object]]) -> None:
    """Rows of an id and some texts."""
    if columns := tuple(zip(*rows, strict=True)):
        texts = ", ".join(f"${number}::text[]" for number in range(2, len(columns) + 1))
        sql = f"INSERT INTO {table} SELECT * FROM unnest($1::bigint[], {texts})"
        op.get_bind().exec_driver_sql(sql, [columns])


def upgrade() -> None:
    for statement in BEFORE:
        op.execute(statement)
    for rows in batches("entries", "title, summary, url, categories"):
        wordings = ((row.id, Wording.of(*row[1:])) for row in rows)
        insert("new_wordings", [(key, " ".join(new.stems), new.text) for key, new in wordings])
    for statement in (*AFTER, *TURNS, *FOLDING):
        op.execute(statement)
    for rows in batches("alerts", "user_id, q"):
        insert("alert_keys", [(*row[:2], *key) for row in rows for key in keys_of(parse(row.q))])
