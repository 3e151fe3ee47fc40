import { Plus, Trash2 } from 'lucide-react';
import { useState } from 'react';
import type { Document } from 'satcheldb';
import { useLiveQuery } from 'satcheldb/react';
import { Editor } from '../editor/editor';
import { completerWithin } from '../editor/within';
import { Button, Problem } from '../parts/controls';
import { confirmation, FormDialog, useDialog } from '../parts/dialog';
import { brief, Coloured } from '../results/value';
import { type CollectionSummary, database } from '../state/databases';
import { documentFrom } from '../state/evaluator';
import { bytes } from '../units';

const propertiesOf = ({
  name,
  unique,
  sparse,
  hidden,
  partialFilterExpression,
  collation,
  expireAfterSeconds,
}: Document) =>
  [
    (unique || name === '_id_') && 'unique',
    sparse && 'sparse',
    hidden && 'hidden',
    partialFilterExpression && 'partial',
    collation && `collation ${collation.locale}`,
    expireAfterSeconds !== undefined && `TTL ${expireAfterSeconds} s`,
  ].filter(Boolean) as string[];

function NewIndex({ db, name, onClose }: { db: string; name: string; onClose(): void }) {
  const [keyText, setKeyText] = useState('');
  async function create({ unique, sparse, seconds }: Record<string, string>, signal: AbortSignal) {
    const key = await documentFrom(keyText, db);
    if (Object.keys(key).length === 0) throw new Error('Name at least one field, as in { total: 1 }.');
    await database(db)
      .collection(name)
      .createIndex(key, {
        ...(unique && { unique: true }),
        ...(sparse && { sparse: true }),
        ...(seconds && { expireAfterSeconds: Number(seconds) }),
        signal,
      });
  }
  return (
    <FormDialog title={`New index on ${name}`} action="Create" onSubmit={create} onClose={onClose}>
      <div className="labelled">
        Fields
        <Editor
          isField
          label="Fields"
          hint="{ field: 1, other: -1 }"
          value={keyText}
          onChange={setKeyText}
          complete={completerWithin(db, name, 'createIndex')}
        />
        <small>1 ascends and -1 descends. "text" is for words, and "2dsphere" for places.</small>
      </div>
      <label className="check">
        <input type="checkbox" name="unique" />
        Unique: refuse a second document with the same key
      </label>
      <label className="check">
        <input type="checkbox" name="sparse" />
        Sparse: leave out documents without the field
      </label>
      <label>
        Delete documents this many seconds after the field’s date
        <input name="seconds" type="number" min="0" placeholder="Never" />
      </label>
    </FormDialog>
  );
}

export function Indexes({ db, summary: { name, indexSizes } }: { db: string; summary: CollectionSummary }) {
  const { data: indexes, error } = useLiveQuery(
    () => database(db).live((live) => live.collection(name).indexes()),
    [db, name],
  );
  const [dialog, openDialog] = useDialog();
  const drop = (index: string) =>
    confirmation(`Drop the index ${index}?`, 'Drop', 'The documents stay.', () =>
      database(db).collection(name).dropIndex(index),
    );
  return (
    <div className="page">
      <Problem>{error?.message}</Problem>
      <section className="card" aria-label="Indexes">
        <header>
          <h2>Indexes</h2>
          <span className="gap" />
          <Button
            icon={Plus}
            tone="primary"
            onClick={() => openDialog((close) => <NewIndex db={db} name={name} onClose={close} />)}
          >
            New index
          </Button>
        </header>
        <table>
          <thead>
            <tr>
              <th className="roomy">Name</th>
              <th>Fields</th>
              <th className="numeric">Size</th>
              <th className="end">
                <span className="unseen">Actions</span>
              </th>
            </tr>
          </thead>
          <tbody>
            {indexes?.map((index) => (
              <tr key={index.name}>
                <td className="roomy">{index.name}</td>
                <td>
                  <span className="code">
                    <Coloured text={brief(index.weights ?? index.key)} />
                  </span>
                  {[...(index.weights ? ['text'] : []), ...propertiesOf(index)].map((property) => (
                    <span key={property} className="tag">
                      {property}
                    </span>
                  ))}
                </td>
                <td className="numeric">{bytes(indexSizes[index.name] ?? 0)}</td>
                <td className="end">
                  {index.name !== '_id_' && !index.clustered && (
                    <Button
                      icon={Trash2}
                      tone="quiet"
                      label={`Drop the index ${index.name}`}
                      onClick={() => openDialog(drop(index.name))}
                    />
                  )}
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </section>
      {dialog}
    </div>
  );
}
