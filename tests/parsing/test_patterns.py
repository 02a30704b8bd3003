import pkgutil
import re
from importlib import import_module

import pytest

from youfeed import parsing
from youfeed.parsing.patterns import pattern


def test_a_pattern_is_compiled_on_first_use_with_its_flags():
    broken, word = pattern("("), pattern("città", re.IGNORECASE)
    assert word.fullmatch("CITTÀ") and word.pattern == "città"
    with pytest.raises(re.error):
        broken.search("")


def test_every_pattern_compiles():
    modules = pkgutil.walk_packages(parsing.__path__, "youfeed.parsing.")
    constants = [value for found in modules for value in vars(import_module(found.name)).values()]
    compiled = [value.search.__self__ for value in constants if type(value) is type(pattern(""))]
    assert len(compiled) > 50 and all(isinstance(value, re.Pattern) for value in compiled)
