// From counts to networks, influence, pathways and differences. Settings: ../example.yaml.
// Inputs are staged under fixed names, so that no file name reaches a shell.

process MEMBER {
    tag "${condition} ${part}"
    publishDir path: { "${params.outdir}/${condition}/parts" }, pattern: '*.json', mode: 'copy'

    input:
    tuple val(condition), val(part)
    path 'expression'
    path 'samples'
    path 'prior'
    path 'gene_map'
    val members
    val options
    val checkpoints

    output:
    tuple val(condition), path("member_${part}.safetensors"), emit: model
    path "member_${part}.json", emit: metrics

    script:
    """
    phoenix fit expression --samples samples --prior prior --condition '${condition}' --member ${part}/${members} ${options} --checkpoint ${checkpoints}/'${condition}_${part}.checkpoint' --threads ${task.cpus} -o member_${part}.safetensors --metrics member_${part}.json
    """
}

process MODEL {
    tag "${condition}"
    publishDir path: { "${params.outdir}/${condition}" }, mode: 'copy'

    input:
    tuple val(condition), path(parts)

    output:
    tuple val(condition), path('model.safetensors')

    script:
    """
    phoenix merge ${parts} --threads ${task.cpus} -o model.safetensors
    """
}

process NETWORK {
    tag "${condition}"
    publishDir path: { "${params.outdir}/${condition}" }, mode: 'copy'

    input:
    tuple val(condition), path('model.safetensors')

    output:
    path 'network.tsv'

    script:
    """
    phoenix extract-grn model.safetensors --threads ${task.cpus} -o network.tsv
    """
}

process SHARD {
    tag "${condition} ${part}"

    input:
    tuple val(condition), path('model.safetensors'), val(part)
    val shards

    output:
    tuple val(condition), path("influence_${part}.tsv")

    script:
    """
    phoenix influence model.safetensors --shard ${part}/${shards} --threads ${task.cpus} -o influence_${part}.tsv
    """
}

process INFLUENCE {
    tag "${condition}"
    publishDir path: { "${params.outdir}/${condition}" }, mode: 'copy'

    input:
    tuple val(condition), path(parts)

    output:
    tuple val(condition), path('influence.tsv')

    script:
    """
    phoenix merge ${parts} --threads ${task.cpus} -o influence.tsv
    """
}

process DIFFERENCES {
    tag "${condition}"
    publishDir path: { "${params.outdir}/${condition}" }, mode: 'copy'

    input:
    tuple val(condition), path('target.safetensors'), path('reference.safetensors')

    output:
    tuple val(condition), path('differences.tsv'), emit: genes
    path 'changed_edges.tsv', emit: edges

    script:
    """
    phoenix diff-grn target.safetensors reference.safetensors --threads ${task.cpus} -o differences.tsv --edges changed_edges.tsv
    """
}

process PATHWAYS {
    tag "${condition} ${scores.baseName}"
    publishDir path: { "${params.outdir}/${condition}" }, mode: 'copy'

    input:
    tuple val(condition), path(scores)
    path 'gene_sets.gmt'

    output:
    path "${scores.baseName}_pathways.tsv"

    script:
    """
    phoenix pathways ${scores} --gene-sets gene_sets.gmt --threads ${task.cpus} -o ${scores.baseName}_pathways.tsv
    """
}

def shellWord(word) {
    return "'" + word.toString().replace("'", "'\\''") + "'"
}

workflow {
    def conditions = params.conditions.collect { name -> name.toString() }
    def reference = params.reference.toString()
    def members = params.members.toString().toInteger()
    def shards = params.shards.toString().toInteger()
    if (!conditions.contains(reference)) {
        error("The reference ${reference} is not among the conditions ${conditions}.")
    }
    if (!conditions.every { name -> name ==~ /\w[\w.+ -]*/ }) {
        error('Conditions name folders, so use only letters, digits, spaces and _.+-')
    }
    def words = params.fit_options + (params.gene_map ? ['--gene-map', 'gene_map'] : [])
    // A retry gets a new task folder, so checkpoints live outside it.
    def checkpoints = file("${params.outdir}/checkpoints")
    checkpoints.mkdirs()

    MEMBER(
        channel.fromList(conditions).combine(channel.of(1..members)),
        file(params.expression, checkIfExists: true),
        file(params.samples, checkIfExists: true),
        file(params.prior, checkIfExists: true),
        params.gene_map ? file(params.gene_map, checkIfExists: true) : [],
        members,
        words.collect { word -> shellWord(word) }.join(' '),
        shellWord(checkpoints)
    )
    def models = MODEL(MEMBER.out.model.groupTuple(size: members))
    NETWORK(models)
    SHARD(models.combine(channel.of(1..shards)), shards)
    INFLUENCE(SHARD.out.groupTuple(size: shards))
    def baseline = models.filter { pair -> pair[0] == reference }.map { pair -> pair[1] }
    DIFFERENCES(models.filter { pair -> pair[0] != reference }.combine(baseline))
    PATHWAYS(INFLUENCE.out.mix(DIFFERENCES.out.genes), file(params.gene_sets, checkIfExists: true))
}
