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

    def test_both_ends_of_the_pipeline_get_every_square(self) -> None:
        output = self.run_program(BUILD / "examples/pipeline", cwd=self.scratch).stdout.decode()
        squares = [number**2 for number in range(1, 100_001)]
        self.assertIn(f"sum is {sum(squares)}, and the largest is {max(squares)}\n", output)
        self.assertEqual(self.files(), {})

    def test_the_event_loop_goes_on_from_its_commit(self) -> None:
        for offset in ("20", "40"):
            output = self.run_program(BUILD / "examples/event_loop", self.store).stdout.decode()
            self.assertIn(f"up to offset {offset}\n", output)
            self.assertEqual(self.commits(), [offset])
