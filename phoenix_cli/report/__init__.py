"""The HTML report and the figures."""

import logging

# Without a home folder, matplotlib would warn on import that its font cache is temporary.
logging.getLogger("matplotlib").addHandler(logging.NullHandler())
