import { X } from 'lucide-react';
import { dismiss, notices } from '../state/notices';
import { useStore } from '../state/store';
import { Button } from './controls';

export function Notices() {
  return (
    <div className="notices" role="status">
      {useStore(notices).map(({ id, text, isError }) => (
        <div key={id} className={isError ? 'notice failed' : 'notice'}>
          <span>{text}</span>
          {isError && <Button icon={X} tone="quiet" label="Dismiss" onClick={() => dismiss(id)} />}
        </div>
      ))}
    </div>
  );
}
