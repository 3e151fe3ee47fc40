import { useEffect, useState } from 'react';
import { bytes } from '../units';

const POLL_MS = 3000;

/** What this origin stores, against what the browser allows it. */
export function StorageMeter() {
  const [estimate, setEstimate] = useState<StorageEstimate>();
  useEffect(() => {
    const read = () => document.hidden || navigator.storage?.estimate?.().then(setEstimate, () => {});
    const timer = setInterval(read, POLL_MS);
    void read();
    return () => clearInterval(timer);
  }, []);
  if (!estimate?.quota) return null;
  const { usage = 0, quota } = estimate;
  return (
    <div className="storage">
      <span>
        <strong>{bytes(usage)}</strong> used of {bytes(quota)}
      </span>
      <progress aria-label="Storage used" value={Math.max(usage / quota, 0.015)} />
    </div>
  );
}
