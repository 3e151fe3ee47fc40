// Buttons and other small controls.

import type { LucideIcon } from 'lucide-react';
import { type ComponentProps, type ReactNode, useId, useRef } from 'react';

interface ButtonProps extends ComponentProps<'button'> {
  icon?: LucideIcon;
  tone?: 'primary' | 'danger' | 'quiet';
  /** The name of a button that shows only its icon. */
  label?: string;
  /** On a narrow screen, shows only the icon. */
  shrinks?: boolean;
}

export function Button({ icon: Icon, tone, label, shrinks, children, ...rest }: ButtonProps) {
  const className = ['button', tone, label && 'icon-only', shrinks && 'shrinks'].filter(Boolean).join(' ');
  return (
    <button type="button" className={className} aria-label={label} title={label} {...rest}>
      {Icon && <Icon />}
      {children && <span>{children}</span>}
    </button>
  );
}

interface ChoiceProps<T> {
  label: string;
  value: T;
  options: readonly (readonly [value: T, name: string])[];
  onChange(value: NoInfer<T>): void;
  disabled?: boolean;
}

/** One of a few, side by side. They are radio buttons, so the arrow keys move between them. */
export function Choice<T extends string | number>({ label, value, options, onChange, disabled }: ChoiceProps<T>) {
  const group = useId();
  return (
    <div className="choice" role="radiogroup" aria-label={label}>
      {options.map(([option, name]) => (
        <label key={option}>
          <input
            type="radio"
            name={group}
            checked={option === value}
            disabled={disabled}
            onChange={() => onChange(option)}
          />
          <span>{name}</span>
        </label>
      ))}
    </div>
  );
}

interface MenuProps extends Pick<ButtonProps, 'icon' | 'tone' | 'shrinks' | 'disabled'> {
  name: string;
  children: ReactNode;
}

const MENU_MARGIN = 8;

/** A button that opens a list of buttons. The browser closes it on Escape or a click outside. */
export function Menu({ name, children, ...button }: MenuProps) {
  const id = useId();
  const opener = useRef<HTMLButtonElement>(null);
  const place = (menu: HTMLElement) => {
    const { bottom, right } = (opener.current as HTMLElement).getBoundingClientRect();
    menu.style.top = `${bottom + 4}px`;
    menu.style.maxHeight = `${innerHeight - bottom - 2 * MENU_MARGIN}px`;
    menu.style.left = `${Math.max(MENU_MARGIN, right - menu.offsetWidth)}px`;
  };
  return (
    <>
      <Button {...button} ref={opener} popoverTarget={id}>
        {name}
      </Button>
      {/* biome-ignore lint/a11y: the click is that of a button inside */}
      <div
        id={id}
        className="menu"
        popover="auto"
        onBeforeToggle={({ currentTarget: menu }) => requestAnimationFrame(() => opener.current && place(menu))}
        onClick={({ currentTarget }) => currentTarget.hidePopover()}
      >
        {children}
      </div>
    </>
  );
}

interface PickerProps extends Omit<ButtonProps, 'onClick'> {
  multiple?: boolean;
  onFiles(files: File[]): void;
}

export function FilePicker({ onFiles, multiple, ...button }: PickerProps) {
  const input = useRef<HTMLInputElement>(null);
  return (
    <>
      <Button {...button} onClick={() => input.current?.click()} />
      <input
        ref={input}
        type="file"
        hidden
        multiple={multiple}
        onChange={({ target }) => {
          onFiles([...(target.files ?? [])]);
          target.value = '';
        }}
      />
    </>
  );
}

export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <Icon />
      <strong>{title}</strong>
      {children}
    </div>
  );
}

export function Problem({ children }: { children: ReactNode }) {
  return children ? (
    <p className="problem" role="alert">
      {children}
    </p>
  ) : null;
}
