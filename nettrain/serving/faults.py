"""A reader's error as the body of a response."""

import re
from typing import Any

from nettrain.data.readers.received import Received
from nettrain.errors import InputError
from nettrain.serving.columns import Columns

_PLACE = re.compile(rf"{Received.path}, row (\d+)")
_ADVICE = re.compile(r"(?<=[.?])\s+(?:(?![.?]\s).)*?`(?:data|train)\b.*", re.DOTALL)


def described(error: InputError, columns: Columns) -> dict[str, Any]:
    """Returns an error's message, with the row (from 1) and the column that it names.

    Advice about a config is left out.
    """
    message = _ADVICE.sub("", str(error))
    row = _PLACE.search(message)
    # A list of columns in a message cuts long names short.
    named = [(at, name) for name in columns.all if (at := message.find(repr(name[:40]))) >= 0]
    named += [(at, name) for name in columns.all if (at := message.find(repr(name))) >= 0]
    return {
        "error": message[0].upper() + message[1:],
        "row": row and int(row[1]),
        "column": min(named)[1] if named else None,
    }
