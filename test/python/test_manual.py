"""The programs in libmq-python(7)."""

import re
from pathlib import Path

from python_case import Case

PAGE = Path(__file__).resolve().parents[2] / "man/libmq-python.7"


class Manual(Case):
    def test_its_programs_run_one_after_another(self) -> None:
        programs = re.findall(r"^\.Bd .*?\n(.*?)^\.Ed", PAGE.read_text(), re.M | re.S)
        text = "os.chdir(os.path.dirname(path))\n" + "".join(programs)
        printed, complaints = self.run_program(text)
        expected = ["0 b'tea'", "1 b'rice'", "2 b'salt'", "b'welcome' 1", "b'receipt' 1"]
        self.assertEqual((printed.splitlines(), complaints), (expected, ""))
        self.assertEqual(self.stored("invoices"), [b"tea", b"rice", b"salt"])
