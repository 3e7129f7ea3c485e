from harness import BUILD, StoreTest, rows


class Examples(StoreTest):
    def test_three_runs_of_hello_print_nine_offsets(self) -> None:
        runs = [rows(self.run_program(BUILD / "examples/hello", self.store).stdout) for _ in "123"]
        for run in runs:
            self.assertEqual([row[3] for row in run], ["tea", "rice", "salt"])
        self.assertEqual([int(row[2]) for run in runs for row in run], [*range(9)])
        self.assertEqual(self.quietly("consume", "orders", "--group", "billing"), b"")

    def test_the_demo_checks_itself_and_cleans_up(self) -> None:
        output = self.run_program(BUILD / "examples/demo", self.scratch).stdout.decode()
        for step in ("produced", "committed", "reopened", "resumed", "socket", "in order"):
            self.assertIn(step, output)
        self.assertEqual(self.files(), {})

    def test_the_demo_names_a_directory_that_it_cannot_use(self) -> None:
        done = self.run_program(BUILD / "examples/demo", self.store, status=1)
        self.assertIn(str(self.store), done.stderr.decode())
