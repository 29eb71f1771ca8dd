export async function listModels() {} // SCAFFOLD
