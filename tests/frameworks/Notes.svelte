<script>
// biome-ignore-all lint/correctness/noUnusedVariables: Biome does not read the markup
let { notes, count } = $props();
let topic = $state('a');
const rows = $derived(notes.find({ topic }));
</script>

<button type="button" onclick={() => (topic = 'b')}>{$count ?? 'loading'}:{$rows?.map((row) => row._id).join()}</button>
