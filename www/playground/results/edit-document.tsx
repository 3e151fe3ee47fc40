import { Trash2 } from 'lucide-react';
import { useState } from 'react';
import { type Collection, type Document, Double, Int32 } from 'satcheldb';
import { format, mapLeaves } from 'satcheldb/shell';
import { Editor } from '../editor/editor';
import { completerWithin } from '../editor/within';
import { Button } from '../parts/controls';
import { FormDialog } from '../parts/dialog';
import { database } from '../state/databases';
import { documentFrom } from '../state/evaluator';
import { report } from '../state/notices';

const byId = (_id: unknown): Document => ({ _id: { $eq: _id } });
const textOf = (value: unknown) => format([value], { whole: true });

/** A stored document in which a number is bare only if, typed back, it keeps its type. */
export async function readExactly(collection: Collection, id: unknown): Promise<Document | null> {
  const document = await collection.findOne(byId(id), { promoteValues: false, bsonRegExp: true });
  return mapLeaves(document, (leaf) =>
    leaf instanceof Int32 || (leaf instanceof Double && !Number.isInteger(leaf.value)) ? leaf.value : leaf,
  );
}

/** Writes only the fields that were edited, so that the others stay the same to the byte. */
async function write(collection: Collection, before: Document, after: Document): Promise<void> {
  const current = await readExactly(collection, before._id);
  if (!current) throw new Error('This document has been deleted since it was opened.');
  if (textOf(current) !== textOf(before))
    throw new Error('This document has changed since it was opened. Open it again.');
  const edited = Object.keys(after).filter(
    (name) => !Object.hasOwn(before, name) || textOf(after[name]) !== textOf(before[name]),
  );
  const removed = Object.keys(before).filter((name) => !Object.hasOwn(after, name) && name !== '_id');
  const order = [...new Set([...Object.keys(before), ...edited])].filter((name) => Object.hasOwn(after, name));
  // An update cannot move a field, nor name one that has a dot or a dollar sign.
  if (order.join() !== Object.keys(after).join() || [...edited, ...removed].some((name) => /^$|^\$|\./.test(name))) {
    await collection.replaceOne(byId(before._id), after);
    return;
  }
  const $set = Object.fromEntries(edited.map((name) => [name, after[name]]));
  await collection.updateOne(byId(before._id), { $set, $unset: Object.fromEntries(removed.map((name) => [name, ''])) });
}

interface Props {
  db: string;
  collection: string;
  /** From `readExactly`. Without it, the dialog inserts a new one. */
  document?: Document;
  /** Gets the document as it is now stored, or null if it was deleted. */
  onSaved(document: Document | null): void;
  onClose(): void;
}

export function EditDocument({ db, collection, document, onSaved, onClose }: Props) {
  const [text, setText] = useState(document ? format(document, { whole: true }) : '{\n  \n}');
  const [isSure, setSure] = useState(false);
  const stored = database(db).collection(collection, { promoteLongs: false });

  async function save() {
    const after = await documentFrom(text, db);
    if (document) await database(db).transaction((tx) => write(tx.collection(collection), document, after));
    else await stored.insertOne(after);
    onSaved(await stored.findOne(byId((document ?? after)._id)));
  }
  async function remove() {
    await stored.deleteOne(byId(document?._id));
    onSaved(null);
    onClose();
  }
  const removal = (
    <Button
      icon={Trash2}
      tone={isSure ? 'danger' : 'quiet'}
      onClick={() => (isSure ? remove().catch(report) : setSure(true))}
    >
      {isSure ? 'Really delete' : 'Delete'}
    </Button>
  );
  return (
    <FormDialog
      title={`${document ? 'Edit a document of' : 'Insert into'} ${collection}`}
      action={document ? 'Save' : 'Insert'}
      isWide
      extra={document && removal}
      onSubmit={save}
      onClose={onClose}
    >
      <Editor
        label="Document"
        value={text}
        onChange={setText}
        complete={completerWithin(db, collection, 'insertOne')}
      />
    </FormDialog>
  );
}
