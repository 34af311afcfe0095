"""Text that a spreadsheet would not leave as text, unless an apostrophe stands before it.

Each is matched at a cell's start, in any letter case, by pyarrow and by the report's script.
"""

# Apostrophes that the text had already count too, so that exactly one comes off when it is read.
FORMULA = r"'*(?:[=@\t\r]|[+-].*[^\d.])"

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch?)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DATE = rf"{_MONTH}[ /-]?\d+|\d+[ /-]?{_MONTH}(?:[ /-]?\d+)?"  # SEPT2, MARCH1, 1-Dec
_NUMBER = r"[ +$(.-]*\d[\d .,:/%)-]*(?:e[+-]?\d+)?"  # 007, 2310009E13, 1-2
NOT_TEXT = rf"{FORMULA}|(?:{_DATE}|{_NUMBER}|true|false)$"
