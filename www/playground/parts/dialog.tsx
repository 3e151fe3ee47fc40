import { X } from 'lucide-react';
import { type ReactNode, useId, useLayoutEffect, useRef, useState } from 'react';
import { messageOf } from '../state/notices';
import { Button, Problem } from './controls';

interface DialogProps {
  title: string;
  isWide?: boolean;
  onClose(): void;
  children: ReactNode;
}

/** Open for as long as it is rendered. The browser keeps the focus inside, and gives it back afterwards. */
export function Dialog({ title, isWide, onClose, children }: DialogProps) {
  const heading = useId();
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    dialog?.querySelector<HTMLElement>('input:not([hidden]), .cm-content')?.focus();
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={element} className={isWide ? 'wide' : undefined} aria-labelledby={heading} onClose={onClose}>
      <header>
        <h2 id={heading}>{title}</h2>
        <Button icon={X} tone="quiet" label="Close" onClick={onClose} />
      </header>
      {children}
    </dialog>
  );
}

interface FormProps extends DialogProps {
  action: string;
  isDangerous?: boolean;
  /** Further buttons, at the left. */
  extra?: ReactNode;
  /** The dialog closes when this resolves, and shows the error if it rejects. Closing the dialog aborts the signal. */
  onSubmit(fields: Record<string, string>, signal: AbortSignal): Promise<unknown>;
}

export function FormDialog({ action, isDangerous, extra, onSubmit, onClose, children, ...dialog }: FormProps) {
  const [problem, setProblem] = useState('');
  const [work, setWork] = useState<AbortController>();
  const close = () => {
    work?.abort();
    onClose();
  };
  async function submit(form: HTMLFormElement) {
    if (work) return;
    const controller = new AbortController();
    setWork(controller);
    setProblem('');
    try {
      await onSubmit(Object.fromEntries(new FormData(form)) as Record<string, string>, controller.signal);
      onClose();
    } catch (error) {
      setProblem(messageOf(error));
    }
    setWork(undefined);
  }
  return (
    <Dialog {...dialog} onClose={close}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit(event.currentTarget);
        }}
      >
        <div className="dialog-body">{children}</div>
        <Problem>{problem}</Problem>
        <footer>
          {extra}
          <span className="gap" />
          <Button onClick={close}>Cancel</Button>
          <Button type="submit" tone={isDangerous ? 'danger' : 'primary'} aria-busy={Boolean(work)}>
            {action}
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}

/** A dialog that a component opens from an event: render the first, and call the second. */
export function useDialog(): [ReactNode, (make: (close: () => void) => ReactNode) => void] {
  const [dialog, setDialog] = useState<ReactNode>();
  return [dialog, (make) => setDialog(make(() => setDialog(undefined)))];
}

/** Asks before something that cannot be undone. */
export const confirmation =
  (title: string, action: string, consequence: ReactNode, work: () => Promise<unknown>) => (close: () => void) => (
    <FormDialog title={title} action={action} isDangerous onSubmit={work} onClose={close}>
      <p>{consequence}</p>
    </FormDialog>
  );
