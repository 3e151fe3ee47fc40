export * as rxjs from 'rxjs';
export { compile } from 'svelte/compiler';
export * as stores from 'svelte/store';
