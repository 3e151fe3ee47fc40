import { HardDrive } from 'lucide-react';

export function Status() {
  return (
    <p className="status" role="status">
      <HardDrive /> On this device
    </p>
  );
}
