// biome-ignore-all lint/a11y/useSemanticElements: a <table> would lay out every row to size its columns
// biome-ignore-all lint/a11y/useFocusableInteractive: the grid keeps the focus, and names its active row

import { useContext, useMemo } from 'react';
import { isPlain } from 'satcheldb/shell';
import { type DocumentsProps, EditButton, Rows } from './rows';
import { cellText, isNumeric, Lifetimes, Value } from './value';

const MAX_COLUMNS = 60;
const MEASURED_ROWS = 100;
const MAX_WIDTH = 44;
const COUNTDOWN_WIDTH = 17;

const asDocument = (row: unknown): Record<string, unknown> => (isPlain(row) ? row : { value: row });

/** Every field of any row, as wide as its values in rows spread over the list. */
function columnsOf(rows: readonly unknown[]) {
  const names = new Set<string>();
  for (const row of rows) for (const name in asDocument(row)) names.add(name);
  const stride = Math.ceil(rows.length / MEASURED_ROWS);
  const measured = rows.filter((_, index) => index % stride === 0).map(asDocument);
  const columns = [...names].slice(0, MAX_COLUMNS).map((name) => {
    const values = measured.filter((row) => Object.hasOwn(row, name)).map((row) => row[name]);
    const width = Math.max(name.length, values.length ? 4 : 12, ...values.map((value) => cellText(value).length));
    return { name, width: Math.min(MAX_WIDTH, width + 1), isNumber: values.length > 0 && values.every(isNumeric) };
  });
  return { columns, hidden: names.size - columns.length };
}

export function Table({ rows, fresh, isEndless, onEdit }: DocumentsProps) {
  const { columns, hidden } = useMemo(() => columnsOf(rows), [rows]);
  const lifetimes = useContext(Lifetimes);
  const cell = ({ name, width, isNumber }: (typeof columns)[number]) => ({
    className: isNumber ? 'cell numeric' : 'cell',
    style: { width: `${width + (lifetimes.has(name) ? COUNTDOWN_WIDTH : 0)}ch` },
  });
  const header = (
    <div className="row heading" role="row" aria-rowindex={1}>
      {columns.map((column) => (
        <div key={column.name} role="columnheader" {...cell(column)}>
          {column.name || '""'}
        </div>
      ))}
      {hidden > 0 && <div className="cell" role="columnheader">{`${hidden} more in the tree`}</div>}
    </div>
  );
  return (
    <Rows
      role="grid"
      count={rows.length}
      header={header}
      isEndless={isEndless}
      onKey={(key, index) => {
        if (key !== 'Enter' || !onEdit) return undefined;
        onEdit(rows[index]);
        return index;
      }}
      row={(index, attributes) => {
        const document = asDocument(rows[index]);
        return (
          <div
            key={index}
            role="row"
            aria-rowindex={index + 2}
            className={fresh?.has(rows[index]) ? 'row fresh' : 'row'}
            onDoubleClick={() => onEdit?.(rows[index])}
            {...attributes}
          >
            {columns.map((column) => (
              <div key={column.name} role="gridcell" {...cell(column)}>
                {Object.hasOwn(document, column.name) && (
                  <Value value={document[column.name]} field={column.name} isCell />
                )}
              </div>
            ))}
            {onEdit && (
              <div role="gridcell" className="actions">
                <EditButton onClick={() => onEdit(rows[index])} />
              </div>
            )}
          </div>
        );
      }}
    />
  );
}
