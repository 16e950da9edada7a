from sqltree.display.tables import TableColumn, plain_table, text_table


def test_both_tables_allow_for_wide_characters():
    assert plain_table([["label", "n"], ["東京", "10"]]) == "label   n\n東京   10"
    columns = [TableColumn("label", ["東京"]), TableColumn("n", ["10"], is_number=True)]
    assert text_table(columns) == "label   n\n-----  --\n東京   10"
