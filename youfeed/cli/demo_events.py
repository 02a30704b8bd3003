"""Made-up events, each as several of the demo's sites report it."""

from typing import NamedTuple


class Report(NamedTuple):
    host: str
    # From the demo's start. Those after it show a story growing.
    seconds: int
    title: str
    excerpt: str


# fmt: off
EVENTS = {
    "frana": (
        Report("lampo.test", -5400, "Frana sulla statale a Pietralba, la valle resta isolata",
               "Fango e massi hanno invaso la carreggiata all’alba. Nessun ferito."),
        Report("gazzetta.test", -4500, "Pietralba isolata da una frana: chiusa la statale",
               "Dopo tre giorni di pioggia è ceduto il costone sopra la galleria. I vigili del "
               "fuoco portano medicine in elicottero."),
        Report("ordinato.test", -3000, "Maltempo, una frana interrompe la statale per Pietralba",
               "Seicento abitanti sono isolati. Il sindaco: «Serviranno almeno due giorni»."),
        Report("eco.test", 6, "«Un boato, poi il fango»: la frana di Pietralba vista dal bus",
               "Il racconto dell’autista che si è fermato sulla statale a pochi metri dai massi."),
        Report("affollato.test", 14, "Frana a Pietralba, ruspe al lavoro per riaprire la statale",
               "Si punta a un senso unico alternato, per togliere la valle dall’isolamento."),
    ),
    "mosaico": (
        Report("eco.test", -14400, "Scoperto un mosaico romano sotto il mercato di Borgochiaro",
               "Quaranta metri quadrati di delfini e tritoni, emersi durante uno scavo."),
        Report("ordinato.test", -12000, "Borgochiaro, dagli scavi spunta un mosaico romano",
               "Secondo gli archeologi era il pavimento delle terme. Resterà sotto il mercato, "
               "visibile da una lastra di vetro."),
        Report("gazzetta.test", -9000, "Delfini e tritoni: il mosaico che nessuno si aspettava",
               "A Borgochiaro gli operai cercavano un tubo e hanno trovato le terme romane."),
        Report("lampo.test", 10, "Tutti in coda per vedere il mosaico romano di Borgochiaro",
               "Il cantiere del mercato apre ai visitatori, venti alla volta."),
    ),
    "pallavolo": (
        Report("gazzetta.test", -30000, "Pallavolo, il Rivabella vince la coppa al quinto set",
               "Rimonta da due set sotto nella finale: è il primo trofeo della società."),
        Report("affollato.test", -28000, "Il Rivabella alza la coppa dopo una rimonta incredibile",
               "La finale di pallavolo si decide al quinto set, davanti a tremila tifosi."),
        Report("eco.test", -21000, "Notte di festa per la prima coppa del Rivabella",
               "Le ragazze della pallavolo accolte dai tifosi dopo la finale vinta in rimonta."),
    ),
    "treno": (
        Report("ordinato.test", -7800, "Il treno a idrogeno debutta sulla linea dei laghi",
               "Otto corse al giorno da Montesereno, al posto delle vecchie automotrici diesel."),
        Report("affollato.test", -6600, "Addio al diesel: primo viaggio del treno a idrogeno",
               "Partito da Montesereno, ha percorso la linea dei laghi in cinquanta minuti."),
    ),
    # Worded like the first, but elsewhere, and so a story of its own.
    "altra-frana": (
        Report("eco.test", -2400, "Frana sulla provinciale a Valfiorita, traffico deviato",
               "Alcuni massi sono caduti sulla carreggiata. Nessun ferito."),
    ),
}
# fmt: on
