import { ChevronRight } from 'lucide-react';
import { useMemo, useState } from 'react';
import { type DocumentsProps, EditButton, Rows } from './rows';
import { isBranch, typeOf, Value } from './value';

interface Node {
  /** The places of its ancestors and itself, as in `/3/0`. */
  path: string;
  name: string | undefined;
  value: unknown;
  level: number;
  document: unknown;
  /** The row of the node that holds it. */
  parent: number | undefined;
}

/** The rows of a tree in which `open` are unfolded. A folded document is only its index, since there may be very many. */
function flatten(documents: readonly unknown[], open: ReadonlySet<string>): (Node | number)[] {
  const rows: (Node | number)[] = [];
  function add(node: Node) {
    const parent = rows.push(node) - 1;
    if (!open.has(node.path) || !isBranch(node.value)) return;
    Object.entries(node.value).forEach(([name, value], place) => {
      add({ path: `${node.path}/${place}`, name, value, level: node.level + 1, document: node.document, parent });
    });
  }
  const unfolded = new Set([...open].map((path) => Number(path.split('/')[1])));
  for (let index = 0; index < documents.length; index++) {
    if (unfolded.has(index)) add(rootOf(documents, index));
    else rows.push(index);
  }
  return rows;
}

function rootOf(documents: readonly unknown[], index: number): Node {
  const document = documents[index];
  return { path: `/${index}`, name: undefined, value: document, level: 1, document, parent: undefined };
}

export function Tree({ rows, fresh, isEndless, onEdit }: DocumentsProps) {
  const [open, setOpen] = useState<ReadonlySet<string>>(new Set(isEndless ? [] : ['/0']));
  const flat = useMemo(() => flatten(rows, open), [rows, open]);
  const nodeAt = (index: number) => (typeof flat[index] === 'number' ? rootOf(rows, flat[index]) : flat[index]);
  function toggle({ path, value }: Node) {
    const next = new Set(open);
    if (!next.delete(path) && isBranch(value)) next.add(path);
    setOpen(next);
  }

  function onKey(key: string, index: number) {
    const node = nodeAt(index);
    const isOpen = open.has(node.path);
    if (key === 'ArrowLeft' && !isOpen) return node.parent ?? index;
    if (key === 'ArrowRight' && isOpen) return index + 1;
    if (key === 'Enter' && onEdit) onEdit(node.document);
    else if (['ArrowLeft', 'ArrowRight', 'Enter', ' '].includes(key)) toggle(node);
    else return undefined;
    return index;
  }

  return (
    <Rows
      role="tree"
      count={flat.length}
      isEndless={isEndless}
      onKey={onKey}
      row={(index, { style, ...attributes }) => {
        const node = nodeAt(index);
        const { path, name, value, level, document } = node;
        return (
          // biome-ignore lint/a11y: the tree keeps the focus and takes the keys
          <div
            key={path}
            role="treeitem"
            aria-level={level}
            aria-expanded={isBranch(value) ? open.has(path) : undefined}
            className={`row${level === 1 ? ' root' : ''}${fresh?.has(document) ? ' fresh' : ''}`}
            style={{ ...style, paddingLeft: level * 18 - 8 }}
            onClick={() => getSelection()?.isCollapsed && toggle(node)}
            {...attributes}
          >
            <span className="handle">{isBranch(value) && <ChevronRight className="twist" />}</span>
            <span className="clip">
              {name !== undefined && <span className="name">{name}: </span>}
              <Value value={value} field={level === 2 ? name : undefined} />
            </span>
            {level > 1 && (
              <span className="type">{Array.isArray(value) ? `Array (${value.length})` : typeOf(value)}</span>
            )}
            {level === 1 && onEdit && <EditButton onClick={() => onEdit(document)} />}
          </div>
        );
      }}
    />
  );
}
