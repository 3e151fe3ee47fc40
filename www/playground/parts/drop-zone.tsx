import { Upload } from 'lucide-react';
import { useEffect, useState } from 'react';

/** Takes files that are dropped anywhere on the page. */
export function DropZone({ hint, onFiles }: { hint: string; onFiles(files: File[]): void }) {
  const [isOver, setOver] = useState(false);
  useEffect(() => {
    const listening = new AbortController();
    const on = (type: 'dragover' | 'dragleave' | 'drop', handle: (event: DragEvent) => void) => {
      const listener = (event: DragEvent) => {
        if (!event.dataTransfer?.types.includes('Files')) return;
        event.preventDefault();
        // Or the editor would paste the file's text.
        event.stopPropagation();
        handle(event);
      };
      addEventListener(type, listener, { capture: true, signal: listening.signal });
    };
    on('dragover', () => setOver(true));
    on('dragleave', ({ relatedTarget }) => setOver(relatedTarget !== null));
    on('drop', ({ dataTransfer }) => {
      setOver(false);
      onFiles([...(dataTransfer?.files ?? [])]);
    });
    return () => listening.abort();
  }, [onFiles]);
  return (
    isOver && (
      <div className="drop-zone">
        <Upload />
        {hint}
      </div>
    )
  );
}
