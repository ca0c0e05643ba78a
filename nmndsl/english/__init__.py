"""English: spelling, stems, articles and reading order."""
